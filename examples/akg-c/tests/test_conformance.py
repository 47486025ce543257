from akg_c import PortableC

from akg.backends.testing import conformance_test

test_conformance = conformance_test(PortableC())
