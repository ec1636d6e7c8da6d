def test_the_key_value_example(shell, examples):
    result = shell.aioev("run", examples / "key_value.py")
    assert (result.stdout, result.stderr) == ("40,000 requests answered\n", "")
