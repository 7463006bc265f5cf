"""The science, storage and command line. Nothing here imports Streamlit."""
