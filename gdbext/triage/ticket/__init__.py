"""`triage`: every analysis that applies, as one report that is safe to post."""
