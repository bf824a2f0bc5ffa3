"""Lets a build reuse objects through ccache or sccache, and believes none that it cannot account for."""
