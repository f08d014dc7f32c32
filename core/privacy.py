"""The former place of core.system.privacy. Import that instead."""

from core.system.privacy import private_file as private_file
from core.system.privacy import private_folder as private_folder
