import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_langgraph_graph_is_a_recorded_member(capsys, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    runpy.run_path(str(EXAMPLES / "langgraph_member.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "researcher: It takes 5 working days." in printed
    assert "The graph ran 4 nodes, and used 110 tokens, $0.000150." in printed
    assert "The replay ran 0 nodes. Same bytes: True" in printed


def test_a_real_models_recording_replays_beside_the_script(capsys):
    """If the library's own messages have changed, record it anew: make test-model URL=... RECORD=1."""
    runpy.run_path(str(EXAMPLES / "recorded_model.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Turn 1\n  script writer: We are closed soon.\n  model  writer: " in printed
    assert "The script: done, 4 turns, 0 tokens, 0.0 s" in printed
    assert printed.endswith("The replay has the recording's bytes: True\n")
