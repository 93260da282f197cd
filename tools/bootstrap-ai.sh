#!/usr/bin/env bash
# Sets up Ollama, a model, and Goose for your own use on the host. Rooms never run that Goose.
#
#   tools/bootstrap-ai.sh [--no-goose] [--yes] [MODEL]
#
#   --no-goose  leave the host's Goose and its config alone
#   --yes       do not ask before running Ollama's installer
#   MODEL       qwen2.5:3b by default
#
# OLLAMA_HOST names a server that is not on 127.0.0.1:11434.
source "$(dirname "$0")/lib.sh"

model=qwen2.5:3b
host=${OLLAMA_HOST:-127.0.0.1:11434}
installer=https://ollama.com/install.sh
goose=true
agreed=false
for argument; do
  case $argument in
    --no-goose) goose=false ;;
    --yes) agreed=true ;;
    -*) bad_usage ;;
    *) model=$argument ;;
  esac
done
# Both go into a YAML file.
for word in "$model" "$host"; do
  [[ $word =~ ^[][[:alnum:]._:/@%-]+$ ]] || die "${word@Q} is neither a model's name nor a host."
done

set_up_goose() {
  local binary program=$HOME/.local/bin/goose config
  config=$(xdg XDG_CONFIG_HOME .config)/goose/config.yaml
  if have goose || [[ -e $program ]]; then
    say "Keeping your own Goose"
  else
    binary=$("$root/tools/fetch-goose.sh")
    say "Installing Goose as $program"
    mkdir -p "${program%/*}"
    ln "$binary" "$program" 2>/dev/null || install "$binary" "$program"
  fi
  if [[ -e $config || -L $config ]]; then
    say "Keeping your own $config"
  else
    say "Writing $config"
    mkdir -p "${config%/*}"
    printf 'GOOSE_PROVIDER: ollama\nGOOSE_MODEL: "%s"\nOLLAMA_HOST: "%s"\n' "$model" "$host" >"$config"
  fi
}

# confirm QUESTION
confirm() {
  local answer
  ! $agreed || return 0
  [[ -t 0 ]] && read -rp "$1 [y/N] " answer && [[ $answer == [yY]* ]]
}

# Its installer has no checksum to pin and uses sudo, so it runs only with the user's word.
install_ollama() {
  local script
  confirm "Ollama is not installed. Run $installer, which uses sudo?" ||
    die "Ollama is not installed. Install it yourself, or run this again with --yes to let it run $installer"
  ensure_packages ollama
  script=$(curl --fail --silent --show-error --location "$installer") || die "Cannot download $installer"
  sh -c "$script" >&2
}

answers() { ollama list &>/dev/null; }

# await_ollama LOG
await_ollama() {
  local attempt
  for ((attempt = 0; attempt < 100; attempt++)); do
    ! answers || return 0
    sleep 0.2
  done
  die "Ollama does not answer on $host. See $1"
}

has_service() { [[ ! -v OLLAMA_HOST ]] && systemctl is-enabled ollama &>/dev/null; }

start_ollama() {
  local log
  log=$(xdg XDG_STATE_HOME .local/state)/hh/ollama.log
  if has_service; then
    log="journalctl -u ollama"
    as_root systemctl start ollama
  else
    mkdir -p "${log%/*}"
    setsid ollama serve &>"$log" </dev/null &
    say "Started ollama serve as process $!, with its log in $log"
  fi
  await_ollama "$log"
}

! $goose || set_up_goose
have ollama || install_ollama
answers || start_ollama
ollama show "$model" &>/dev/null || ollama pull "$model" >&2 || die "Ollama could not fetch $model; its reason is above."
say "$model is ready on $host."
