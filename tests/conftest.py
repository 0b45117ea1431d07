import gc


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk the SDKs and all the tests
