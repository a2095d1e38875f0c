# The package lives in web/ and is installed as ir_engine.web, which mypy cannot follow without this.
from web import create_app as create_app
from web import serve as serve
