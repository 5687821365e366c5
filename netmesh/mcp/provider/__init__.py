"""Publishing a server on the mesh: who may use what, supervision, and relaying calls."""
