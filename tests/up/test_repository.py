import pulumi
import pulumi_aws as aws
import pytest

from steady_ecs.model.lifecycle import is_shielded
from steady_ecs.model.lifecycle_policy import parse_policy
from steady_ecs.resources.repository.repository import Repository
from tests.support.stacks import Stack

PROGRAM = """
    import pulumi
    from steady_ecs.resources.repository.repository import Repository

    app = Repository(
        "app",
        repository_name="shop/app",
        retention=[
            {{"keep_newest": {newest}}},
            {{"untagged": True, "keep_days": pulumi.Output.from_input(3)}},
        ],
        tags={{"team": "shop"}},
        import_existing={again},
    )
    scratch = Repository(
        "scratch",
        delete_images_on_destroy=True,
        repository_args={{"image_tag_mutability": "MUTABLE", "region": "eu-north-1"}},
    )
    pulumi.export("url", app.url)
    pulumi.export("scratch", scratch.name)
"""


def rules_of(ecr, name):
    text = ecr.get_lifecycle_policy(repositoryName=name)["lifecyclePolicyText"]
    assert is_shielded(text)
    return [(rule.tag_status, rule.count) for rule in parse_policy(text).rules]


@pytest.mark.engine
@pytest.mark.slow
def test_a_repository_is_shielded_through_edits_and_keeps_its_images_through_destroy(live_box, tmp_path):
    ecr, abroad = live_box.client("ecr"), live_box.client("ecr", region="eu-north-1")
    stack = Stack(live_box, tmp_path, PROGRAM.format(newest=50, again=False))
    outputs = stack.up().outputs
    (app,) = ecr.describe_repositories()["repositories"]
    (scratch,) = abroad.describe_repositories()["repositories"]
    assert outputs == {"url": app["repositoryUri"], "scratch": scratch["repositoryName"]}
    assert (app["imageTagMutability"], scratch["imageTagMutability"]) == ("IMMUTABLE", "MUTABLE")
    assert app["imageScanningConfiguration"] == {"scanOnPush": True}
    assert ecr.list_tags_for_resource(resourceArn=app["repositoryArn"])["tags"] == [
        {"Key": "team", "Value": "shop"}
    ]
    assert rules_of(ecr, "shop/app") == [("tagged", 9999), ("untagged", 3), ("any", 50)]
    assert rules_of(abroad, outputs["scratch"]) == [("tagged", 9999)]

    image = live_box.push("shop/app:v1")
    live_box.push(f"{outputs['scratch']}:v1", region="eu-north-1")
    stack.write(PROGRAM.format(newest=20, again=False))
    edit = stack.up(refresh=True)
    assert {step[1:] for step in edit.steps} == {("aws:ecr/lifecyclePolicy:LifecyclePolicy", "app")}
    assert rules_of(ecr, "shop/app")[-1] == ("any", 20)

    stack.destroy()
    assert abroad.describe_repositories()["repositories"] == []
    stack.write(PROGRAM.format(newest=10, again=True))
    stack.up()
    assert ecr.list_images(repositoryName="shop/app")["imageIds"] == [
        {"imageDigest": image.digest, "imageTag": "v1"}
    ]
    assert rules_of(ecr, "shop/app")[-1] == ("any", 10)


@pytest.mark.engine
@pytest.mark.slow
def test_a_bad_rule_fails_the_preview_without_a_traceback(live_box, tmp_path):
    stack = Stack(live_box, tmp_path, PROGRAM.format(newest=0, again=False))
    output = stack.preview(expect_failure=True).output
    assert (
        "Repository 'app': retention[0].keep_newest: expected a whole number of at least 1, not 0." in output
    )
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"retension": []}, "unknown key 'retension'. Did you mean 'retention'"),
        ({"repository_name": "Shop/App"}, "repository_name: 'Shop/App' cannot name an ECR repository"),
        ({"delete_images_on_destroy": "false"}, "expected true or false, not 'false'"),
        ({"import_existing": True}, "needs repository_name"),
        ({"retention": [{"keep_days": -1}]}, r"retention\[0\].keep_days"),
        ({"retention": [{"tag_pattern": None, "keep_days": 1}]}, "None can match no tag"),
        ({"repository_args": aws.ecr.RepositoryArgs(name="app")}, "use the argument repository_name"),
        ({"repository_args": {"force_delete": True}}, "use the argument delete_images_on_destroy"),
        ({"repository_args": {"imageTagMutability": "MUTABLE"}}, "is spelt 'image_tag_mutability'"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_registered(arguments, message):
    with pytest.raises(pulumi.RunError, match=message):
        Repository("app", **arguments)
