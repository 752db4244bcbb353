"""One module for each chart. A result names its charts, and each module's `draw` takes that result."""
