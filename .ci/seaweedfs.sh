# A throwaway SeaweedFS on loopback, whose S3 gateway serves the tests of object stores.

# install_seaweedfs FOLDER: installs it there from conda-forge.
install_seaweedfs() {
  micromamba create --quiet --yes --prefix "$1/seaweedfs-package" --override-channels --channel conda-forge seaweedfs=4.18
  weed=$1/seaweedfs-package/bin/weed
}

# start_seaweedfs FOLDER [PORT]: starts it in FOLDER, on PORT and the next seven, and exports where it is.
# It has the buckets `test` and `sales`, which the key `tester` with the secret `hunter2` may use.
start_seaweedfs() {
  local home=$1/seaweedfs port=${2:-18333}
  mkdir "$home"
  cat > "$home/s3.json" << 'JSON'
{"identities": [{"name": "tester", "actions": ["Admin"], "credentials": [{"accessKey": "tester", "secretKey": "hunter2"}]}]}
JSON
  env --ignore-environment --chdir "$home" HOME="$home" "$weed" -logtostderr server -dir=. \
    -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -s3 -s3.config=s3.json -s3.port="$port" -s3.port.grpc=$((port + 1)) -s3.port.iceberg=0 -s3.localSocket=s3.sock \
    -master.port=$((port + 2)) -master.port.grpc=$((port + 3)) -master.volumeSizeLimitMB=256 \
    -volume.port=$((port + 4)) -volume.port.grpc=$((port + 5)) -volume.max=64 \
    -filer.port=$((port + 6)) -filer.port.grpc=$((port + 7)) -filer.localSocket=filer.sock > "$home/log" 2>&1 &
  seaweedfs_pid=$!
  export CURSORX_TEST_S3_PORT=$port
  if ! { put_when_ready test && put_when_ready sales && put_when_ready test/ready --data ready; }; then
    cat "$home/log" >&2
    return 1
  fi
}

stop_seaweedfs() {
  if [ -n "${seaweedfs_pid:-}" ]; then
    kill -KILL "$seaweedfs_pid" && wait "$seaweedfs_pid" 2> /dev/null || true
  fi
}

# put_when_ready PATH CURL_OPTION…
put_when_ready() {
  curl --silent --fail --output /dev/null --retry 90 --retry-delay 1 --retry-all-errors --noproxy '*' \
    --aws-sigv4 aws:amz:us-east-1:s3 --user tester:hunter2 --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
    --request PUT "${@:2}" "http://127.0.0.1:$CURSORX_TEST_S3_PORT/$1"
}
