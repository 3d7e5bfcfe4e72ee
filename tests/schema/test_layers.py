from tools import data_dictionary


def test_data_dictionary_is_current():
    assert data_dictionary.PAGE.read_text("utf-8") == data_dictionary.render_page(), (
        "Run tools/data_dictionary.py"
    )
