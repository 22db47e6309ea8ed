"""Generated posteriors that are hard to integrate, and their moments by a quadrature that shares no code with ours."""
