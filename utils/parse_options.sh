# shellcheck shell=bash
# parse_options "$@" sets the variable a_b from --a-b VALUE or --a-b=VALUE, for each name in the array `options`.
# A variable that holds true or false is a flag, whose value may be left out. --help prints $usage.
# The values of an option in the array `repeatable` add up to a list. Values are never evaluated.

refuse_option() {
  echo "error: $1 (see --help)" >&2
  exit 2
}

# shellcheck disable=SC2154  # options belongs to the caller
nearest_option() {
  python3 -I -c 'import difflib, sys
for name in difflib.get_close_matches(sys.argv[1].lower(), sys.argv[2:], 1):
    print(". Did you mean --" + name.replace("_", "-") + "?")' "$1" "${options[@]}" 2>/dev/null || true
}

# shellcheck disable=SC2154  # options and usage belong to the caller
parse_options() {
  local option name value
  while (($#)); do
    option=${1%%=*}
    name=${option#--}
    name=${name//-/_}
    if [[ $1 == -h || $1 == --help ]]; then
      echo "$usage"
      exit 0
    elif [[ $1 != --* ]]; then
      refuse_option "unexpected argument '$1' (a list needs quotes, as in --pretrain \"none self\")"
    elif [[ $name == *" "* || " ${options[*]} " != *" $name "* ]]; then
      refuse_option "unknown option $option$(nearest_option "$name")"
    elif [[ $1 == *=* ]]; then
      value=${1#*=}
    elif [[ ${!name} =~ ^(true|false)$ && ! ${2-} =~ ^(true|false)$ ]]; then
      value=true
    elif (($# > 1)) && [[ $2 != --* ]]; then
      shift
      value=$1
    else
      refuse_option "$option needs a value"
    fi
    if [[ -n ${!name} && " ${repeatable[*]-} " == *" $name "* ]]; then value="${!name} $value"; fi
    printf -v "$name" %s "$value"
    shift
  done
}
