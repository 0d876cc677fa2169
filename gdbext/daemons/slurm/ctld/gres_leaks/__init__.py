"""leak-walk node_usage and leak-walk gres: every gres list in the process, less those with an owner."""
