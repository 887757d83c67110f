import grimp

ENGINE = ("foldbox.schemas", "foldbox.processors", "foldbox.streams")


def test_the_engine_imports_nothing_from_the_api():
    """The API shares the top-level name, so no layers contract can name it as a whole."""
    graph = grimp.build_graph("foldbox", cache_dir=None)
    engine = {module for module in graph.modules if module.startswith(ENGINE)}
    used = {each for module in engine for each in graph.find_modules_directly_imported_by(module)}

    assert "foldbox.schemas.base" in used
    assert used - engine == set()
