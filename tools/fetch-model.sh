#!/usr/bin/env bash
# Fetches a model server and its models into hh's cache, for `tools/test --model`, and prints the folder.
# The server is in its server/. HF_ENDPOINT names a mirror of the model hub. All the models are Apache-2.0.
#
#   tools/fetch-model.sh ollama|llama.cpp
source "$(dirname "$0")/lib.sh"

# download MODEL REVISION FILE…: into a folder named after the model. A file gets its name only once it is whole.
download() {
  local file url=${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/$1/resolve/$2
  mkdir -p "$folder/$1"
  for file in config.json tokenizer.json tokenizer_config.json "${@:3}"; do
    [[ ! -f $folder/$1/$file ]] || continue
    say "Fetching $1/$file"
    curl --fail --silent --show-error --location --connect-timeout 20 --speed-limit 1024 --speed-time 300 \
      --output "$folder/part" "$url/$file" || die "Cannot download $url/$file. Check the network, and try again."
    mv "$folder/part" "$folder/$1/$file"
  done
}

# The smallest of its family that can call tools, and a tiny one that reads a long prompt quickly.
ollama() {
  [[ -x $folder/server/bin/ollama ]] || from_conda_forge "$folder/server" "ollama=$version=cpu*"
  download SmolLM2-135M-Instruct 12fd25f77366fa6b3b4b768ec3050bf629380bac special_tokens_map.json model.safetensors
  download SmolLM2-1.7B-Instruct 31b70e2e869a7173562077fd711b654946d38674 special_tokens_map.json model.safetensors
}

llama.cpp() {
  local bin=$folder/server/bin log
  [[ -x $bin/llama-server ]] || from_conda_forge "$folder/server" "llama.cpp=$version=cpu*" gguf=0.17.1
  [[ ! -f $folder/SmolLM3-3B.gguf ]] || return 0
  download SmolLM3-3B fcdab600285a1a9288ed2b08a38e2499bb9cca79 chat_template.jinja model-0000{1,2}-of-00002.safetensors
  say "Converting SmolLM3-3B"
  "$bin/python" "$root/spec/model/to_gguf.py" "$folder/SmolLM3-3B" "$folder/full.gguf"
  log=$("$bin/llama-quantize" "$folder/full.gguf" "$folder/part" Q8_0 2>&1) || die "$(tail -n 20 <<<"$log")"
  mv "$folder/part" "$folder/SmolLM3-3B.gguf"
  rm -r "$folder/full.gguf" "$folder/SmolLM3-3B"
}

case $* in
  ollama) version=0.24.0 ;;
  llama.cpp) version=9222 ;;
  *) bad_usage ;;
esac
folder=$cache/$1-$version
locked "$1" "$1"
echo "$folder"
