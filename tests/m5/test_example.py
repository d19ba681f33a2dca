"""The SkillCraft example, on a synthetic file with that dataset's columns."""

import runpy
from pathlib import Path

from tests.datasets import make_mixed_regression_dataset

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "skillcraft_m5.py"


def test_example_reads_a_file_and_m5_outperforms_cart(tmp_path, monkeypatch, capsys):
    X, y = make_mixed_regression_dataset(0, 300)
    X.assign(GameID=X.index, LeagueIndex=y).to_csv(
        tmp_path / "players.csv", na_rep="?", index=False
    )
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), str(tmp_path / "players.csv")])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    cart_error, _, m5_error = (
        float(line[20:27]) for line in capsys.readouterr().out.splitlines()[1:4]
    )
    assert m5_error < cart_error
