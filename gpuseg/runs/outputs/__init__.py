"""A run's output folder, OUT: what it holds, and how a later run resumes it without destroying any file.

Start with `folder`, which locks OUT and prepares it. `plan` compares the inputs with the `journal` of earlier
runs, and `apply_plan` carries out the result. `ownership` protects the user's files, and `tables` writes the
CSV files at the end. `layout` and `naming` say what files are called.
"""
