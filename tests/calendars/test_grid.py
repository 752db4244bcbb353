from pathlib import Path
from unittest.mock import Mock

import pytest

import casesplit as cs

PATH = cs.example("pfizer-calendar.toml")
PLAN = cs.read_plan(PATH)
SWEEP = {"ve": ["30%", 0.6], "control_rate": [0.01, 0.02], "participants": [20_000, 44_000], "trials": 2000}
LOCAL = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}


def interrupt_halfway(done):
    if done >= 0.5:
        raise KeyboardInterrupt


def test_a_row_is_what_simulate_gives():
    rows = cs.grid(PLAN, **SWEEP, seed=3, jobs=1).scenarios
    alone = cs.simulate(
        PLAN.changed(incidence={"control_rate": 0.02}), ve=0.6, participants=20_000, trials=2000, seed=3
    )
    assert [rows[6][key] for key in ("ve", "control_rate", "participants")] == [0.6, 0.02, 20_000]
    assert (rows[6]["success"], rows[6]["decision_month_median"]) == (alone.success, alone.decision.median)
    assert rows[6]["last_look_date_upper"] == alone.looks[-1].date.upper
    doubled = cs.grid(PLAN, **SWEEP | {"control_rate": 0.01}, incidence_factor=2, seed=3, jobs=1).scenarios
    assert doubled[2]["decision_month_median"] == alone.decision.median


def test_many_cores_give_the_same_numbers():
    assert cs.grid(PLAN, **SWEEP, seed=1, jobs=2).to_json() == cs.grid(PLAN, **SWEEP, seed=1, jobs=1).to_json()


def test_a_cluster_that_loses_a_worker_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed")
    sweep = SWEEP | {"trials": 40_000, "seed": 1}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster:
        busy = []

        def kill_a_worker(done):
            if not busy:
                worker = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
                busy.append(len(worker.processing))
                cluster.workers[worker.name].process.process._process.kill()

        found = cs.grid(PLAN, **sweep, scheduler=cluster.scheduler_address, progress=kill_a_worker)
    assert busy[0] > 0
    assert found.to_json() == cs.grid(PLAN, **sweep, jobs=1).to_json()


def test_a_cluster_that_loses_its_last_worker_is_given_up(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("casesplit.calendar.grid.jobs.RESTART_SECONDS", 0.5)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL) as cluster:
        sweep = SWEEP | {"trials": 100_000, "scheduler": cluster.scheduler_address}
        with pytest.raises(cs.InputError, match="has had no worker"):
            cs.grid(PLAN, **sweep, progress=lambda done: cluster.scale(0))


def test_a_cluster_without_workers_is_refused(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("casesplit.calendar.grid.jobs.WORKER_SECONDS", 0.1)
    with distributed.LocalCluster(n_workers=0, **LOCAL) as cluster, pytest.raises(cs.InputError, match="no worker"):
        cs.grid(PLAN, scheduler=cluster.scheduler_address)


def test_a_scheduler_that_does_not_answer_is_refused(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", Mock(side_effect=OSError))
    with pytest.raises(cs.InputError, match="no scheduler answers at 'mock'"):
        cs.grid(PLAN, scheduler="mock")


@pytest.mark.parametrize("seed", [1, None])
def test_an_interrupted_grid_resumes(tmp_path, seed):
    with pytest.raises(KeyboardInterrupt):
        cs.grid(PLAN, **SWEEP, seed=seed, jobs=1, checkpoint=tmp_path, progress=interrupt_halfway)
    resumed = cs.grid(PLAN, **SWEEP, seed=seed, jobs=1, checkpoint=tmp_path)
    assert resumed.resumed == 4
    assert resumed.scenarios == cs.grid(PLAN, **SWEEP, seed=resumed.seed, jobs=1).scenarios


def test_results_of_other_inputs_are_never_reused(tmp_path):
    def resumed(plan=PLAN, **options):
        return cs.grid(plan, **{"trials": 100, "seed": 1, **options}, jobs=1, checkpoint=tmp_path).resumed

    assert [resumed(), resumed()] == [0, 1]
    for options in ({"seed": 2}, {"trials": 101}, {"ve": 0.5}, {"participants": 9000}, {"incidence_factor": 2}):
        assert resumed(**options) == 0
    for keys in ({"incidence": {"lag_days": 1}}, {"success": {"final": 0.99}}, {"protection": {"ramp_days": 5}}):
        assert resumed(PLAN.changed(**keys)) == 0
    for file in tmp_path.iterdir():
        file.write_text(file.read_text()[:50])
    assert resumed() == 0


def test_the_command_keeps_progress_until_it_has_delivered(cli):
    line = f"grid {PATH} {cs.example('regions.toml')} --ve 30% 60% --trials 500 --jobs 1"
    assert "chart is" in cli(f"{line} --plot a.svg --chart pie").refusal
    assert "4 scenarios came from an earlier run" in cli(f"{line} --output a.csv --plot a.svg").out
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "a.svg"]
    assert Path("a.csv").read_text().splitlines()[3].startswith("regions,0.3,,1.0,10000,")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no plan"),
        (f"{PATH} --control-rate=-1", "control_rate is '-1'"),
        (f"{PATH} --participants 44000 100", "participants is 100, fewer than"),
        (f"{cs.example('regions.toml')} --control-rate 0.1", "vary --incidence-factor"),
        (f"{PATH} --jobs 0", "jobs is 0"),
    ],
)
def test_refusals(cli, line, message):
    assert message in cli(f"grid {line}").refusal
    assert not list(Path().iterdir())
