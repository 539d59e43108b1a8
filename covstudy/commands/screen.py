"""`screen`: the same tests and report for any table."""

import numpy as np
import pandas as pd

from covstudy import arguments, inputs
from covstudy.analysis.levels import choose_crossed
from covstudy.analysis.pairs import sample_per_subject
from covstudy.analysis.results import examine
from covstudy.arguments import Location, Names, Source, at_home
from covstudy.errors import InputError
from covstudy.inputs.columns import with_distinct_names
from covstudy.kinds import with_kinds
from covstudy.study import Study, check_destination, new_study, saved
from covstudy.workers import start


def screen(
    table: Source,
    out: Location | None = None,
    *,
    outcome: str,
    success: object = None,
    subject: str | None = None,
    cross: Names = None,
    pairs_per_subject: int | str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    quiet: bool = False,
) -> Study:
    """Test which columns of a table separate its successes from its failures.

    Parameters
    ----------
    table : path or DataFrame
    out : path, optional
        The study folder. Without one, nothing is written.
    outcome : str
        The column that tells success from failure.
    success : optional
        Its value for group A. Needless for 1/0, true/false and yes/no.
    subject : str, optional
        The column whose rows belong together. By default one named "subject", else none.
    """
    check_destination(out, "screen", [table])
    seed, cap = arguments.at_least(0, "--seed", seed), arguments.parse_cap(pairs_per_subject)
    success = None if success is None else str(success)
    rows = inputs.read_outcomes(at_home(table), outcome, success, subject)
    covariates = rows.covariates.reset_index(drop=True)
    if covariates.shape[1] == 0:
        raise InputError(f"{rows.name} has no column to test beside {rows.outcome}. Add some.")
    pairs = pd.DataFrame(
        {
            "subject": covariates.index.astype(str) if rows.subject is None else rows.subject,
            "screened": 0,
            f"{rows.outcome}.success": rows.success.astype(np.int64),
        }
    )
    covariates, notes = with_distinct_names(with_kinds(covariates, pairs["subject"]), pairs.columns)
    if rows.dropped:
        notes.append(f"Rows left out for want of an outcome: {rows.dropped:,}.")
    pairs = _in_order_of_content(pd.concat([pairs, covariates], axis=1))
    chosen, cap = sample_per_subject(pd.factorize(pairs["subject"])[0], cap, seed)
    pairs["screened"] = chosen.astype(np.int64)

    about = {
        "source": rows.name,
        "settings": {
            "success": success,
            "clustered": rows.subject is not None,
            "pairs_per_subject": cap,
            "seed": seed,
            "cross": choose_crossed(covariates, arguments.parse_cross(cross)),
        },
        "counts": {
            "subjects": pairs["subject"].nunique(),
            "pairs": len(pairs),
            "screened": chosen.sum(),
        },
        "notes": notes,
        "matchers": {rows.outcome: "--outcome"},
        "metadata": list(covariates),
        "pair_views": ["value"],
        "views": {name: ["value"] for name in covariates},
    }
    study = new_study("screen", about, {"pairs": pairs})
    with start(jobs, quiet=quiet) as workers:
        examine(study, workers)
    return saved(study, out)


def _in_order_of_content(pairs: pd.DataFrame) -> pd.DataFrame:
    """Sort the subjects, and the rows of each, by a hash of their values' ranks.

    Samples and folds then depend neither on the order of the rows nor on the subjects' names.
    """
    of_row = np.zeros(len(pairs), np.uint64)
    for _, column in pairs.drop(columns="subject").items():
        ranks = (pd.factorize(column, sort=True)[0] + 2).astype(np.uint64)  # 0 would hash to 0.
        of_row = pd.util.hash_array(of_row + ranks)
        if pd.Index(of_row).is_unique:
            break
    subject = pd.factorize(pairs["subject"], sort=True)[0]
    of_subject = np.zeros(subject.max() + 1, np.uint64)
    np.add.at(of_subject, subject, of_row)
    return pairs.iloc[np.lexsort((of_row, subject, of_subject[subject]))].reset_index(drop=True)
