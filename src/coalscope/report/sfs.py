"""An sfs result in words."""

from coalscope.report import account
from coalscope.report.account import Account, amount
from coalscope.report.citations import BIRKNER_BLATH
from coalscope.sfs import Result
from coalscope.text import joined


def describe(result: Result) -> Account:
    found = joined(f"{name} is {amount(p)}" for name, p in result.parameters.items())
    intervals = {
        "simulation": "come from inverting a test, calibrated on REPLICATES simulated genealogies",
        "bootstrap": "come from refits to REPLICATES simulated genealogies",
    }
    return Account(
        subject="Reproduction and growth, from the frequency spectrum",
        answer=f"Under the {result.model} coalescent, {found or 'there is nothing to fit'}.",
        doubts=account.doubts(result),
        assumptions="The method assumes one neutral population without structure.",
        methods=f"We fitted the {result.model} coalescent ({BIRKNER_BLATH}) to {result.data}. "
        + account.fitting(result, intervals),
    )
