import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlrun.latency import DelayBuffer


def make(*lags, **options):
    return DelayBuffer(*lags, generator=torch.Generator().manual_seed(0), **options)


def feed(buffer, value):
    buffer.append(torch.full((buffer.batch_size, 1), float(value)))
    return buffer.compute()[:, 0].tolist()


def lags_over(buffer, steps):
    return torch.stack([(feed(buffer, 0), buffer.current_lags)[1] for _ in range(steps)])


def test_a_fixed_lag_repeats_the_first_frame_and_extra_reads_change_nothing():
    buffer, seen = make(2, 2), []
    for t in range(5):
        seen += feed(buffer, t)
        assert buffer.peek().item() == buffer.peek().item() == seen[-1]
    assert seen == [0, 0, 0, 1, 2]
    assert buffer._step_count.tolist() == [5]


def test_frames_are_copied_in_and_out():
    buffer, frame = make(1, 1), torch.ones(1, 2, 2, dtype=torch.uint8)
    buffer.append(frame)
    frame += 1
    buffer.compute().add_(5)
    buffer.append(frame)
    assert buffer.compute().tolist() == [[[1, 1], [1, 1]]]


@pytest.mark.parametrize("rows", [[0], (0,), torch.tensor([0]), slice(0, 1)])
def test_a_reset_touches_only_its_rows(rows):
    buffer = make(2, 2, batch_size=2)
    for t in (1, 2, 3):
        feed(buffer, t)
    buffer.reset(rows)
    assert (buffer.current_lags.tolist(), buffer._step_count.tolist()) == ([0, 2], [0, 3])
    assert buffer.peek()[:, 0].tolist() == [0, 1]
    assert [feed(buffer, t) for t in (4, 5, 6, 7)] == [[4, 2], [4, 3], [4, 4], [5, 5]]


@given(
    st.integers(0, 3),
    st.integers(0, 3),
    st.sampled_from([0, 0.5, 1]),
    st.integers(0, 3),
    st.booleans(),
    st.lists(st.sets(st.integers(0, 2)), max_size=15),
)
def test_each_row_reads_its_own_episode_at_its_lag(low, extra, hold, period, per_env, resets):
    buffer = make(
        low, low + extra, batch_size=3, hold_prob=hold, update_period=period, per_env=per_env
    )
    starts = [0, 0, 0]
    for t, rows in enumerate(resets):
        buffer.reset(sorted(rows))
        starts = [t if row in rows else start for row, start in enumerate(starts)]
        seen, lags = feed(buffer, t), buffer.current_lags.tolist()
        assert all(low <= lag <= low + extra for lag in lags)
        assert per_env or len(set(lags)) == 1
        assert seen == [max(start, t - lag) for start, lag in zip(starts, lags, strict=True)]


def test_lags_are_uniform_and_held_with_the_given_probability():
    lags = lags_over(make(1, 4, batch_size=4000, hold_prob=0.6), 2)
    assert (lags[0].bincount() / 4000).tolist() == pytest.approx([0, *[0.25] * 4], abs=0.03)
    assert (lags[0] != lags[1]).float().mean() == pytest.approx(0.4 * 0.75, abs=0.03)


@pytest.mark.parametrize(("staggered", "phases"), [(True, {0, 1, 2}), (False, {0})])
def test_lags_change_only_when_due(staggered, phases):
    lags = lags_over(make(0, 99, batch_size=50, update_period=3, per_env_phase=staggered), 13)
    changes = [{(t + 1) % 3 for t in row.nonzero()[:, 0].tolist()} for row in lags.diff(dim=0).T]
    assert all(len(own) == 1 for own in changes)
    assert set().union(*changes) == phases


def test_only_a_full_reset_redraws_a_shared_lag():
    buffer = make(0, 999, batch_size=2, per_env=False, hold_prob=1)
    first = lags_over(buffer, 1)
    buffer.reset([1])
    assert lags_over(buffer, 1).equal(first)
    buffer.reset()
    assert not lags_over(buffer, 1).equal(first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_lag": -1}, "min_lag must be >= 0"),
        ({"min_lag": 5}, r"max_lag \(3\) must be >= min_lag \(5\)"),
        ({"hold_prob": 1.5}, r"hold_prob must be in \[0, 1\]"),
        ({"update_period": -1}, "update_period must be >= 0"),
    ],
)
def test_bad_settings_raise(options, message):
    with pytest.raises(ValueError, match=message):
        DelayBuffer(**options)


def test_refused_calls_leave_the_state_unchanged():
    buffer = make(1, 1)
    with pytest.raises(RuntimeError, match="Buffer not initialized"):
        buffer.compute()
    feed(buffer, 1)
    for wrong in (torch.zeros(2, 1), torch.zeros(1, 3)):
        with pytest.raises(ValueError, match="Expected"):
            buffer.append(wrong)
    assert (feed(buffer, 2), buffer._step_count.item()) == ([1], 2)
