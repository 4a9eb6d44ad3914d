"""Show that a simulation can fail."""

_MOST_SEEDS = 40


def check_fails_without(removal, play, breach, monkeypatch):
    """With `removal` patched in, some seed must end in `breach`, and pass once it is taken out."""
    __tracebackhide__ = True
    with monkeypatch.context() as patch:
        patch.setattr(*removal)
        failed = next((each for each in map(play, range(_MOST_SEEDS)) if each.breaches), None)
    assert failed, f"{_MOST_SEEDS} seeds passed"
    assert failed.breaches[0].startswith(breach), failed.breaches[0]
    assert not (breaches := play(failed.seed).breaches), breaches
