"""`steady-ecs completion`."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from steady_ecs.cli.dispatch import COMPLETE

# Each passes the words up to the cursor, so a script stays right when steady-ecs is upgraded.
_SCRIPTS = {
    "bash": f"""\
_steady_ecs() {{
  local IFS=$'\\n'
  COMPREPLY=($(steady-ecs {COMPLETE} "${{COMP_WORDS[@]:1:COMP_CWORD}}" 2>/dev/null))
}}
complete -o default -F _steady_ecs steady-ecs""",
    "zsh": f"""\
_steady_ecs() {{
  local -a found
  found=(${{(f)"$(steady-ecs {COMPLETE} "${{(@)words[2,CURRENT]}}" 2>/dev/null)"}})
  compadd -a found || _files
}}
compdef _steady_ecs steady-ecs""",
    "fish": f"""\
function _steady_ecs
  set -l before (commandline -opc)
  set -l current (commandline -ct)
  steady-ecs {COMPLETE} $before[2..] "$current" 2>/dev/null
end
complete -c steady-ecs -f -a '(_steady_ecs)'""",
}


def command(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="bash|zsh|fish")],
) -> None:
    """Print a script that completes commands and options. Load it with: eval "$(steady-ecs completion bash)"."""
    print(_SCRIPTS[shell])
