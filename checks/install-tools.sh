#!/usr/bin/env bash
# install-tools.sh FOLDER: put the programs that checks/ needs in FOLDER/bin. For Debian, as root.
set -euo pipefail
mkdir -p "$1/bin"
cd "$1"

apt-get update -qq
apt-get install -y -qq --no-install-recommends buildah debootstrap openssl >/dev/null
# Unpacked and not installed, because installing would start a Prometheus on every interface.
apt-get download -qq -o APT::Sandbox::User=root prometheus
dpkg --extract prometheus_*.deb debian
micromamba create --quiet --yes --prefix "$PWD/conda" --channel conda-forge \
    docker-compose grpcurl kustomize seaweedfs
ln -sf "$PWD"/debian/usr/bin/{prometheus,promtool} \
    "$PWD"/conda/bin/{docker-compose,grpcurl,kustomize,weed} bin/
