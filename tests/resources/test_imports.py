import graphlib

import grimp


def test_no_module_of_the_components_imports_itself_through_others():
    """grimp also counts imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("steady_ecs", cache_dir=None)
    modules = graph.find_descendants("steady_ecs.resources")
    assert "steady_ecs.resources.service" in modules
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    graphlib.TopologicalSorter(imports).prepare()
