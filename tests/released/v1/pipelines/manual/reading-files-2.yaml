name: reading-files-2
steps:
  - use: read_files
    path: sftp://field@gateway.example.org/srv/loggers/*.dat
    sftp: {key_file: ~/.ssh/field}        # or password: "{{ secret.gateway }}"
  - use: read_files
    path: s3://logs/{station}/*.csv
    s3:
      key: "{{ secret.s3_key }}"
      secret: "{{ secret.s3_secret }}"
      endpoint: https://s3.example.org    # leave it out for Amazon
    time: time
