import rank_programs
from ranks import on_two_ranks


def test_callbacks_on_two_ranks_give_the_single_process_scores(lightning, tmp_path):
    expected = rank_programs.callback_scenarios(0, lightning.__name__, size=1)
    for found in on_two_ranks(tmp_path, rank_programs.callback_scenarios, lightning.__name__):
        for scenario, scores in expected.items():
            assert scores
            assert found[scenario] == scores, scenario


def test_metrics_on_two_ranks_give_the_single_process_scores(tmp_path):
    assert on_two_ranks(tmp_path, rank_programs.metric_scenarios) == [rank_programs.metric_scenarios(0, size=1)] * 2
