"""Follows the remedy of each refusal that a test gets from `passes.run`, and fails it at a dead end."""

import functools

import pytest

import passes
from fuzz.remedies import dead_end

_PER_PIPELINE = ("target", "options")


def _with(requests, asked):
    merged = requests | asked
    for name, more in asked.items():
        if isinstance(more, dict):
            merged[name] = (requests.get(name) or {}) | more
    return merged


@pytest.fixture(autouse=True, scope="session")
def _follow_remedies():
    run = passes.run

    @functools.wraps(run)
    def following(model, pipeline, **requests):
        try:
            return run(model, pipeline, **requests)
        except passes.ConversionError as error:

            def again(asked):
                wanted = _with(requests, asked)
                settings = {name: wanted.pop(name) for name in _PER_PIPELINE if name in wanted}
                run(model, passes.load_pipeline(pipeline, **settings) if settings else pipeline, **wanted)

            # To raise a limit is to do the absurd work that those tests are about.
            codes = {obstacle.fix.code for obstacle in error.obstacles if obstacle.fix}
            if "raise-limit" not in codes and (stuck := dead_end(again, error)):
                pytest.fail(f"its remedy gets no further: {stuck}")
            raise

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "run", following, raising=False)
        yield
