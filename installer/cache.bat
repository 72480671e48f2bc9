@echo off
rem Caches one source, for Task Scheduler. Keep it beside dbenterprise.exe and dbenterprise.toml.
rem   schtasks /create /tn "Cache shop" /sc daily /st 02:30 /tr "C:\dbenterprise\cache.bat shop"
"%~dp0dbenterprise.exe" --config "%~dp0dbenterprise.toml" cache %*
exit /b %ERRORLEVEL%
