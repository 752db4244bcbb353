"""The pages, each a list of jobs. A job is only a declaration: its fields, and the function that they are for."""

from casesplit.web.pages import analyse, calendar, design, explain, monitor, priors, safety

PAGES = [analyse.PAGE, priors.PAGE, explain.PAGE, design.PAGE, monitor.PAGE, calendar.PAGE, safety.PAGE]
JOBS = {job.name: job for page in PAGES for job in page.jobs}
