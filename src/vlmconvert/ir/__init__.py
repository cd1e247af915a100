"""OpenVINO's XML and .bin format, read and edited without OpenVINO."""
