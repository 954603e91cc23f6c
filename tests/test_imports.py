import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    """grimp also counts imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("steady_ecs", cache_dir=None)
    modules = graph.find_descendants("steady_ecs")
    assert {"steady_ecs.resources.service", "steady_ecs.cli.deploy"} <= modules
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    graphlib.TopologicalSorter(imports).prepare()
