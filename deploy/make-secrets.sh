#!/bin/sh
# make-secrets.sh FOLDER: create whichever secrets are missing, in one subfolder for each reader.
set -eu
umask 077
mkdir -p "$1"
cd "$1"
mkdir -p server metrics grafana s3 dask tls

token() { [ -s "$1" ] || openssl rand -hex 32 >"$1"; }

# certificate FOLDER NAMES: a certificate from a CA of its own, whose key is then thrown away.
certificate() (
    cd "$1"
    [ ! -s tls.crt ] || exit 0
    new="openssl req -x509 -days 825 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    $new -subj "/CN=Margrave $1 CA" -addext keyUsage=critical,keyCertSign \
        -keyout ca.key -out ca.crt 2>/dev/null
    $new -subj "/CN=margrave" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false \
        -addext "subjectAltName=$2" -keyout tls.key -out tls.crt 2>/dev/null
    rm ca.key
)

token server/token
token server/predict-token
token metrics/token
token grafana/password
token s3/secret-key
certificate dask DNS:scheduler
certificate tls DNS:margrave,DNS:margrave.margrave,DNS:margrave.margrave.svc,DNS:localhost

printf '{"identities": [{"name": "margrave", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "margrave", "secretKey": "%s"}]}]}\n' \
    "$(cat s3/secret-key)" >s3/identities.json

# Each reader runs as a different user, and sees only its own subfolder. FOLDER keeps others out.
chmod -R a+rX server metrics grafana s3 dask tls
