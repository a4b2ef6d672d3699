"""Contenders that are processes of their own: the command line, a script that does its job by hand, and R."""

import resource
import subprocess
import sys
import tempfile

SCRIPT = """
import sys, cvxpy as cp, pandas as pd
z = pd.read_csv(sys.argv[1]).to_numpy()
order = cp.Variable(z.shape[1], nonneg=True)
cp.Problem(cp.Minimize(cp.sum(order) + 10 * cp.sum(cp.pos(z - order)) / len(z))).solve("CLARABEL")
print(order.value)
"""
R_FITS = {
    "lmrob": "robustbase::lmrob(y ~ x); NaN",
    "fn": "mean(abs(y - design %*% quantreg::rq.fit(design, y, method = 'fn')$coefficients))",
    "pfn": "mean(abs(y - design %*% quantreg::rq.fit(design, y, method = 'pfn')$coefficients))",
}
R_SCRIPT = """
rows <- matrix(readBin("{path}", "double", {n} * {d}), {n}, {d}, byrow = TRUE)
fit <- function(x, y) {{ design <- cbind(1, x); {fit} }}
set.seed(0); small <- matrix(rnorm(2000), 1000); invisible(fit(small[, 1], small[, 2]))
x <- rows[, -{d}]; y <- rows[, {d}]; times <- c()
while (length(times) < 5 && sum(times) < 0.5) {{
  start <- Sys.time(); value <- fit(x, y); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
cat(sprintf("%.17g", c(min(times), value)))
"""


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise (ImportError if "no package called" in done.stderr else RuntimeError)(done.stderr[-200:])
    return done.stdout


def python(*arguments):
    """A cold start, with the memory of the whole process."""
    output(sys.executable, *arguments)
    return {"memory": 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}


def wdro(file, arguments):
    return python("-m", "wdro", *arguments.format(file=file.name).split())


def script(file):
    return python("-c", SCRIPT, file.name)


def r(rows, fit):
    """R times itself, so that neither its start nor the transfer of the rows counts."""
    with tempfile.NamedTemporaryFile() as file:
        rows.tofile(file.name)
        text = output("Rscript", "-e", R_SCRIPT.format(path=file.name, n=len(rows), d=rows.shape[1], fit=R_FITS[fit]))
    seconds, value = map(float, text.split())
    return {"seconds": seconds, "value": None if fit == "lmrob" else value, "memory": None}
