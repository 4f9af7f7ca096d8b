#!/usr/bin/env bash
# Runs within the root that "scripts/platforms bare" makes, and uses each library of the wheel.
set -euo pipefail

if /sbin/ldconfig -p | grep -E 'lib(curl|deflate|fmt|hwy|jpeg|png16|utf8proc)\.so'; then
  echo "This root is not bare." >&2
  exit 1
fi
ln -sfn /proc/self/fd /dev/fd
python3 -m venv /env
/env/bin/pip install --quiet --no-index --find-links /wheels tensorctl
PATH=/env/bin:$PATH
/make-samples /samples
cd /samples

tensorctl repack -q model.safetensors --to channels-last | tensorctl convert -q --dtype bf16 -z -o r.tensor
tensorctl diff r.tensor model.safetensors
tensorctl plot x.npy --hist -o x.png
tensorctl inspect x.png

coproc python -u -m http.server --bind 127.0.0.1 0 2>/dev/null
trap 'kill "$COPROC_PID"' EXIT
read -r _ _ _ _ _ port _ <&"${COPROC[0]}"
tensorctl diff "http://127.0.0.1:$port/r.tensor" model.safetensors
python - "http://127.0.0.1:$port/r.tensor" <<'END'
import sys
import tensorctl

remote, local = (tensorctl.open(path)["fc.bias"] for path in (sys.argv[1], "model.safetensors"))
assert remote.astype("float32").numpy().tolist() == local.numpy().tolist()
END
echo "The wheel works in a bare Debian."
