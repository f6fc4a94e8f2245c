from pathlib import Path

from rlrun.config.catalogue import packaged_options
from scripts import robot_scores, scores
from scripts.pages import DOCS, replace_table, table_rows


def test_new_rows_replace_their_namesakes_and_leave_the_rest_of_the_page():
    page = Path("page.md")
    page.write_text("Before.\n\n| a | b |\n| --- | --- |\n| x | 1 |\n| y |  |\n\nAfter.\n")
    replace_table(page, ("a", "b"), [["z", "4"], ["x", "3"]])
    assert table_rows(page, ("a", "b")) == [["x", "3"], ["y", ""], ["z", "4"]]
    assert page.read_text().startswith("Before.\n\n") and page.read_text().endswith("|\n\nAfter.\n")


def test_a_median_below_its_target_is_marked():
    row = scores.Row("acrobot", "Acrobot-v1", 100, "ppo", -80, None)
    results = [{"score": score, "steps": 1000, "seconds": 2} for score in (-70, -90, -81)]
    assert scores.cells(row, results)[2:5] == ["**-81.0**", "-90.0; -81.0; -70.0", "-80, missed"]


def test_every_pair_has_a_recipe_that_is_scored_or_marked_as_untuned():
    recipes, general = packaged_options("recipe"), {"gym", "task", "mjlab"}
    envs = packaged_options("env").keys() - general
    tuned = {f"{algo}_{env}" for algo in ("ppo", "ars") for env in envs}
    tuned -= {name for name in tuned if recipes[name].get("untuned")}
    table = table_rows(DOCS / "scores.md", scores.HEADER)
    scored = {f"{algo.lower()}_{env.strip('`')}" for env, algo, *_ in table}
    robots = table_rows(DOCS / "scores.md", robot_scores.HEADER)
    scored |= {f"ppo_{env.strip('`')}" for env, *_ in robots}
    assert tuned - scored == {"ppo_pole", "ars_pole", "ppo_cartpole", "ars_cartpole"}
