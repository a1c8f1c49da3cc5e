"""An analysis as plain text."""

from shiftbayes.report.account import account_of
from shiftbayes.results.results import Results


def print_results(results: Results) -> None:
    result, account = results.summary, account_of(results)
    print(account.question, *result["tree"]["adjustments"], sep="\n", end="\n\n")
    for title, rows in account.tables:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        print(title, *lines, sep="\n", end="\n\n")
    if result.get("log_likelihood") is not None:
        print(f"Log-likelihood {result['log_likelihood']:.4f}, AIC {result['aic']:.2f}.")
    closing = [*account.findings, result["verdict"], account.caution]
    print(*filter(None, closing), sep="\n")
