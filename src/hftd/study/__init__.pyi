from .enrolment import init as init
from .joining import join as join
from .rehearsal import rehearse as rehearse
from .serving import serve as serve
