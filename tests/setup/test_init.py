def test_the_first_policy_passes_its_own_tests_with_no_warning(sayso):
    assert sayso("init").code == 0
    assert sayso("test") == (0, "3 passed\n", "")


def test_the_examples_in_its_comments_are_sound(sayso, project):
    sayso("init")
    file = project / "sayso.toml"
    file.write_text(file.read_text().replace('    # "', '    "'))
    assert sayso("test") == (0, "3 passed\n", "")
    assert "deny" in sayso("check", "--shell", "terraform apply").out


def test_a_policy_is_never_overwritten(sayso, policy):
    done = sayso("init")
    assert (done.code, policy.read_text()) == (2, 'default = "ask"\n')
    assert "exists already" in done.err


def test_a_dangling_link_is_not_followed(sayso, project):
    (project / "sayso.toml").symlink_to("elsewhere")
    assert sayso("init").code == 2
    assert not (project / "elsewhere").exists()


def test_it_writes_where_it_is_told(sayso, project):
    assert sayso("init", "--policy", "other.toml").code == 0
    assert [path.name for path in project.iterdir()] == ["other.toml"]
    assert "can't be written" in sayso("init", "--policy", "no/such/folder.toml").err
