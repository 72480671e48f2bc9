@echo off
rem Caches one source of the service's configuration. To do that for `shop` each night, as an administrator:
rem   schtasks /create /tn "Cache shop" /sc daily /st 02:30 /ru SYSTEM /tr "'%ProgramFiles%\dbenterprise\cache.bat' shop"
"%~dp0dbenterprise.exe" cache %*
exit /b %ERRORLEVEL%
