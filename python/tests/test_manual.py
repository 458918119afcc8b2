import pathlib
import re


def test_the_examples_run(tmp_path, monkeypatch):
    manual = (pathlib.Path(__file__).parents[2] / "docs/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRY_DEVICE", "sim")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    names = {}
    for example in examples:
        exec(example, names)
