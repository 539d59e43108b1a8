"""Put a study's questions to its predictors, and add the answers to its tables."""

from covstudy import store
from covstudy.analysis import failures, groups
from covstudy.analysis.covariates import left_out_notes, with_too_many_levels
from covstudy.analysis.questions import Failure
from covstudy.analysis.screening import distinct_findings, screen
from covstudy.analysis.stacking import per_matcher, stack
from covstudy.analysis.suspects import suspect_labels
from covstudy.arguments import UNMEASURED
from covstudy.study import Study
from covstudy.workers import Workers


def examine(study: Study, workers: Workers) -> None:
    features, questions = study.features, study.questions
    tests = [screen(q, workers.map(f"Testing {q.name}")) for q in questions]
    table = stack(tests)
    left_out = with_too_many_levels(study.covariates[study.about["metadata"]])
    table["note"] = table["predictor"].map(left_out).astype(object).combine_first(table["note"])
    study.about["notes"] += left_out_notes(study.covariates[list(left_out)])
    study.tables["screen"] = table
    study.tables["findings"] = stack(
        distinct_findings(question, its_tests)
        for question, its_tests in zip(questions, tests, strict=True)
    )

    headline = {q.name: failures.headline_rates(study.pairs, q) for q in questions}
    if UNMEASURED in study.about.get("measured", ()):
        unmeasured = features.values([(UNMEASURED, "max")])[0]
        for question in questions:
            headline[question.name] |= failures.share_in_groups(unmeasured, question, "unmeasured")
    study.about["questions"] = store.plain(
        {q.name: {"kind": q.kind, "matchers": q.matchers, **headline[q.name]} for q in questions}
    )

    alone = [question for question in questions if isinstance(question, Failure)]
    if not study.levels.empty:
        ordered = study.about.get("by_probe", "min" not in study.about["pair_views"])
        per_level = {q.name: groups.group_rates(study.levels, q, ordered=ordered) for q in alone}
        study.tables["groups"] = per_matcher(per_level)
        study.tables["group_gaps"] = stack(
            per_matcher(
                {q.name: groups.spread(rates[rates["matcher"] == q.name]) for q in alone}
            ).assign(of=name)
            for name, rates in study.tables.items()
            if name in ("groups", "false_matches")
        )
    if not study.is_table:
        _add_hardest(study, [question.name for question in alone])


def _add_hardest(study: Study, matchers: list[str]) -> None:
    pairs, images, features = study.pairs, study.images, study.features
    subject_of = images.set_index("image")["subject"]
    makers = {
        "hardest_images": lambda name: failures.hardest_images(
            pairs, name, images, features.probe, features.target
        ),
        "hardest_subjects": lambda name: failures.hardest_subjects(pairs, name, subject_of),
        "hardest_pairs": lambda name: failures.hardest_pairs(pairs, name),
        "suspects": lambda name: suspect_labels(pairs, name, subject_of),
    }
    for table, make in makers.items():
        study.tables[table] = per_matcher({name: make(name) for name in matchers})
