"""NVIDIA's GPU code as files hold it: fatbins, cubins, SASS and PTX."""
