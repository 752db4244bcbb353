"""The defaults that several commands share. A setting is the user's, else the plan's, else the one here."""

# The VE that the FDA and the WHO asked COVID-19 vaccine trials to rule out.
DEFAULT_NULL = 0.3
DEFAULT_LEVEL = 0.95
# One-sided.
DEFAULT_ALPHA = 0.025
# The scale of the half-normal prior on the standard deviation of pooled rows' log ratios.
DEFAULT_SPREAD = 0.5
