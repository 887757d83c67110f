import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat.py"

OUTPUT = """\
Branch 1
  assistant: What shall we cook?
  user: Something with leeks.
  assistant: Leek and potato soup.
Branch 2
  assistant: What shall we cook?
  user: Something with lentils.
  assistant: A dal.
About soup: ['Leek and potato soup.']
Kept 3 messages
  assistant: What shall we cook?
  user: Something with lentils.
  assistant: A dal.
"""


def test_the_chat_branches_at_an_edit_and_keeps_the_chosen_branch(tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"](str(tmp_path / "data"))

    assert capsys.readouterr().out == OUTPUT
