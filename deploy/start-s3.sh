#!/bin/sh
# start-s3.sh FOLDER [FLAG...]: SeaweedFS with the bucket "margrave".
# Its master, volume and filer servers ask for no keys, so they stay on loopback.
set -eu
folder=$1
shift
master=127.0.0.1:${MASTER_PORT:-9333}
(
    until echo s3.bucket.list | weed shell -master="$master" 2>/dev/null | grep -q margrave; do
        sleep 1
        echo s3.bucket.create -name margrave | weed shell -master="$master" >/dev/null 2>&1 || true
        kill -0 $$
    done
) &
exec weed server -dir="$folder" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.port="${master#*:}" \
    -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.port.iceberg=0 "$@"
