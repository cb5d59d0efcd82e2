"""The `Host` for programs whose models are plain torch modules: the web UIs and diffusers."""
