from .enrolment import enrol as enrol
from .enrolment import init as init
from .joining import join as join
from .own_keys import keygen as keygen
from .preview_summary import Preview as Preview
from .previewing import preview as preview
from .rehearsal import rehearse as rehearse
from .serving import serve as serve
