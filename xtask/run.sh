#!/usr/bin/env bash
# Runs a bundle that `cargo xtask gpu-bundle` made. It goes on after a failure, and sums up.
set -uo pipefail
shopt -s nullglob

usage() {
  cat <<'END'
usage: run.sh [test|examples|oracle|memcheck|fuzz|soak|older|onnx|train|bench|candle] [ARGUMENT...]

  test      the GPU tests; arguments go to each test binary
  examples  the examples; arguments go to conv, in place of the photograph
  oracle    the comparison with PyTorch and ONNX; arguments, such as --seed N
            or --operations FILES, choose the cases
  memcheck  the GPU tests under compute-sanitizer; arguments go to each test binary
  fuzz      5,000 random cases against the CPU reference, then 200 more under
            compute-sanitizer; arguments, such as --seed N, --cases N or
            --sweep, go to the first run
  soak      a million requests to one model, over changing shapes and threads,
            with memory running out now and then; --requests N makes fewer
  older     the GPU tests and 500 cases on the paths for sm_52, 61, 75 and 86;
            arguments name other architectures
  onnx      cudnn-onnx against onnxruntime and ONNX's node tests; arguments name
            some of its groups: models, nodes-1, nodes-2 and nodes-3
  train     training; arguments name some of its groups: tests, mnist, finetune
            and ranks
  bench     the benchmark against the peers; arguments name rows, or a group
            such as `operations` or `transformers`, and `--help` lists them;
            `survey MODEL...` times each convolution of some models
  candle    cudnn-candle's GPU tests, the same under compute-sanitizer, and its rows
            of the benchmark; arguments name some of test, memcheck and bench
  (none)    test, then examples

  RESULTS     the folder for logs and results (default: ./results)
  PYTHON      a Python that has PyTorch (default: python3)
  TIME_LIMIT  seconds after which a step is stopped (default: none)
  MNIST       MNIST's folder, which `train mnist` needs
  FASHION     Fashion-MNIST's folder, which `train finetune` needs
  RESNET      a ResNet's safetensors file for `examples` (default: seeded weights)
  RESNET18    model.safetensors of timm/resnet18.a1_in1k, for `onnx models` and
              `train finetune`
END
}

summary=()
failures=0

# step NAME COMMAND...: runs a command, keeps its output in $RESULTS/NAME.log, and notes how it ended.
step() {
  local name=$1 start=$SECONDS verdict=passed status
  shift
  printf '\n== %s\n' "$name"
  timeout --foreground --kill-after=5 "${TIME_LIMIT:-0}" "$@" 2>&1 | tee "$RESULTS/$name.log"
  status=${PIPESTATUS[0]}
  if ((status != 0)); then
    verdict="FAILED (exit status $status)"
    failures=$((failures + 1))
  fi
  summary+=("$(printf '%-32s %4d s  %s' "$name" $((SECONDS - start)) "$verdict")")
}

# each_gpu_test FUNCTION ARGUMENT...: the oracle's test is left to its script, which writes its input.
each_gpu_test() {
  local action=$1 test
  shift
  for test in "$BUNDLE"/tests/*; do
    [[ $test == *-oracle ]] || "$action" "$test" "$@"
  done
}

plain_test() {
  step "${1##*/}" "$@"
}

# memcheck NAME COMMAND...: tests provoke errors from the driver on purpose, so only bad memory
# accesses count.
memcheck() {
  local sanitizer
  sanitizer=$(PATH=$PATH:${CUDA_PATH:-/usr/local/cuda}/bin:/usr/local/cuda/bin command -v compute-sanitizer)
  step "memcheck-$1" "${sanitizer:-compute-sanitizer}" --tool memcheck --error-exitcode 1 \
    --report-api-errors no --target-processes all "${@:2}"
}

# Tests named `unsanitized` exhaust the device's memory or repeat a call for minutes under the tool.
# The rest run one at a time, since under the tool a new handle and another thread's capture spoil
# each other.
sanitized_test() {
  memcheck "${1##*/}" "$@" --skip unsanitized --test-threads=1
}

capped_test() {
  step "sm_$CUDNN_SAFE_TEST_ARCH-${1##*/}" "$1"
}

# Prints the path of a real photograph, if scikit-image is installed.
photograph() {
  "$PYTHON" - 2>/dev/null <<'END'
from importlib.util import find_spec
from pathlib import Path

path = Path(find_spec("skimage").origin).with_name("data") / "astronaut.png"
if path.exists():
    print(path)
END
}

run_test() {
  step doctor "$BUNDLE/bin/cuda-locate" doctor
  each_gpu_test plain_test "$@"
}

run_examples() {
  local picture=("$@")
  (($#)) || mapfile -t picture < <(photograph)
  step saxpy "$BUNDLE/bin/saxpy"
  step conv "$BUNDLE/bin/conv" "${picture[@]}" --out "$RESULTS/feature-maps.png"
  step resnet50 "$PYTHON" "$BUNDLE/bench/check_resnet.py" "$BUNDLE/bin/resnet50" ${RESNET:+"$RESNET"}
  step serve "$PYTHON" "$BUNDLE/bench/check_serve.py" "$BUNDLE/bin/serve"
}

run_oracle() {
  step oracle bash "$BUNDLE/oracle/run.sh" "$@"
}

run_memcheck() {
  each_gpu_test sanitized_test "$@"
}

run_fuzz() {
  step fuzz "$BUNDLE/bin/fuzz" "$@"
  # Under the tool, more processes than these take too long to start the driver.
  memcheck fuzz "$BUNDLE/bin/fuzz" --seed 0 --cases 200 --largest 4 --no-guard-bands \
    --time-limit 120 --jobs 3
}

run_soak() {
  step soak "$BUNDLE/bin/fuzz" soak "$@"
}

run_older() {
  local architectures=("$@")
  (($#)) || architectures=(52 61 75 86)
  local -x CUDNN_SAFE_TEST_ARCH
  for CUDNN_SAFE_TEST_ARCH in "${architectures[@]}"; do
    each_gpu_test capped_test
    step "sm_$CUDNN_SAFE_TEST_ARCH-fuzz" "$BUNDLE/bin/fuzz" --seed "$CUDNN_SAFE_TEST_ARCH" --cases 500
  done
}

# onnx_step NAME SCRIPT ARGUMENT...
onnx_step() {
  step "onnx-$1" "$PYTHON" "$BUNDLE/onnx/$2.py" "$BUNDLE/bin/cudnn-onnx" --gpu "${@:3}"
}

run_onnx() {
  local group groups=("$@")
  (($#)) || groups=(models nodes-1 nodes-2 nodes-3)
  for group in "${groups[@]}"; do
    case $group in
      models)
        onnx_step opsets versus_onnxruntime
        onnx_step resnet18 published --resnet18 "${RESNET18:?it must name the weights}"
        ;;
      nodes-[123]) onnx_step "$group" node_tests --share "${group#nodes-}" 3 ;;
      *) usage >&2 && exit 2 ;;
    esac
  done
}

run_train() {
  local group groups=("$@")
  (($#)) || groups=(tests mnist finetune ranks)
  for group in "${groups[@]}"; do
    case $group in
      tests) step train-tests "$BUNDLE/tests/cudnn-train-gpu" ;;
      mnist)
        step mnist "$BUNDLE/bin/mnist" --data "${MNIST:?it must name the data}"
        # shellcheck disable=SC2016 # The dollar is awk's.
        step mnist-accuracy awk '/^Test accuracy/ { right = $3 + 0 } END { exit right < 99.24 }' \
          "$RESULTS/mnist.log"
        ;;
      finetune)
        step finetune "$PYTHON" "$BUNDLE/bench/check_finetune.py" --program "$BUNDLE/bin/finetune" \
          --weights "${RESNET18:?it must name the weights}" \
          --data "${FASHION:?it must name the data}" --report "$RESULTS/finetune.svg"
        ;;
      ranks) step ranks "$PYTHON" "$BUNDLE/bench/check_ranks.py" "$BUNDLE/bin/data_parallel" ;;
      *) usage >&2 && exit 2 ;;
    esac
  done
}

run_bench() {
  step bench bash "$BUNDLE/bench/run.sh" "$@"
}

run_candle() {
  local part parts=("$@") test=$BUNDLE/tests/cudnn-candle-gpu
  (($#)) || parts=(test memcheck bench)
  for part in "${parts[@]}"; do
    case $part in
      test) plain_test "$test" ;;
      memcheck) sanitized_test "$test" ;;
      bench) run_bench candle ;;
      *) usage >&2 && exit 2 ;;
    esac
  done
}

case ${1-} in
  "") modes=(test examples) ;;
  test | examples | oracle | memcheck | fuzz | soak | older | onnx | train | bench | candle) modes=("$1") && shift ;;
  -h | --help) usage && exit 0 ;;
  *) usage >&2 && exit 2 ;;
esac

# The scripts of the oracle and the benchmark read these.
BUNDLE=$(dirname "$(realpath "$0")")
RESULTS=$(realpath -m "${RESULTS:-results}")
COMMIT=$(sed -n 's/^commit //p' "$BUNDLE/bundle.txt")
export BUNDLE RESULTS COMMIT PYTHON=${PYTHON:-python3}
mkdir -p "$RESULTS" || exit

for mode in "${modes[@]}"; do
  if ! grep -q "^parts .*\b$mode\b" "$BUNDLE/bundle.txt"; then
    echo "this bundle was packed without \`$mode\`" >&2 && exit 2
  fi
  "run_$mode" "$@"
done

printf '\n== summary of commit %s\n' "$COMMIT"
printf '%s\n' "${summary[@]}" | tee -a "$RESULTS/summary.txt"
((failures == 0))
