"""Folders on this machine, on an SFTP server or in S3."""
