def test_the_token_leaves_the_address_bar(page, server):
    assert page.url == f"{server.origin}/"
